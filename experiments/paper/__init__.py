"""The experiments of Bai, Kolter and Koltun (2018), with baselines."""
