"""Metrics, verdicts and ensemble selection, computed from held-out probabilities alone."""

from augray.analysis.evaluation_data import CandidatePredictions, EvaluationData, HeldOut
from augray.analysis.metrics import METRICS, Metric, check_metric, compute_scores
from augray.analysis.results import AnalysisResult, ResultRow, add_test_score, analyze_predictions
from augray.analysis.verdicts import NEGLIGIBLE_GAIN, Verdict

__all__ = [
    "METRICS",
    "NEGLIGIBLE_GAIN",
    "AnalysisResult",
    "CandidatePredictions",
    "EvaluationData",
    "HeldOut",
    "Metric",
    "ResultRow",
    "Verdict",
    "add_test_score",
    "analyze_predictions",
    "check_metric",
    "compute_scores",
]
