"""The ENAS-KT network (Yang et al. 2023). Equation numbers are the paper's."""
