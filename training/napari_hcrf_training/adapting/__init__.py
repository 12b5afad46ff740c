"""Teach a trained model a user's corrections, without the data that it was trained on."""
