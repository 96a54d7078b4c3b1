"""Are a TCN's gradients stabler than an RNN's, and is its memory longer?"""
