"""The shipped ensemble: save, load, predict and export. PyTorch is imported only when a network has to run."""

from augray.model.ensemble import Ensemble, Prediction, load
from augray.model.inputs import Unreadable
from augray.model.members import EnsembleMember

ensemble_of = Ensemble  # The script of every trial's model in MLflow calls this name.

__all__ = ["Ensemble", "EnsembleMember", "Prediction", "Unreadable", "ensemble_of", "load"]
