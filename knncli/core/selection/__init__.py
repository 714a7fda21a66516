"""Scoring settings and choosing among them: folds, scores, tuning and metric learning."""
