"""The recipe `probe`: a linear head on the features of a frozen backbone."""
