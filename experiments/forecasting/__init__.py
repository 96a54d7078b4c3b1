"""The study of the forecaster: its accuracy, its intervals, its covariates and its speed."""
