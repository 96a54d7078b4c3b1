"""Predicts the Dow Jones index from prices, news and a knowledge graph (Deng et al., 2019)."""
