"""Scores a stack walker against recorded stacks."""
