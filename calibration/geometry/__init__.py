"""Rigid transforms and displacement fields."""
