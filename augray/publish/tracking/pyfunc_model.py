"""The script that MLflow stores with each logged model and runs to load it. augray itself never imports it."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel, PythonModelContext

from augray.errors import InputError
from augray.model import Ensemble, load
from augray.publish.tracking.reference import REFERENCE_FILE, read_reference


class ImageClassifier(PythonModel):
    """Maps a column `image` of encoded images to `label`, `confidence` and a column `p:<class>` per class."""

    def load_context(self, context: PythonModelContext) -> None:
        directory = Path(context.artifacts["model"])
        if (directory / REFERENCE_FILE).exists():
            classes, member = read_reference(directory)
            self.ensemble = Ensemble(classes, [member])
        else:
            self.ensemble = load(directory)

    def predict(self, context: PythonModelContext, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        try:
            probabilities = self.ensemble.predict_proba([bytes(image) for image in model_input["image"]])
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from error  # HTTP status 400, not 500.
        classes = self.ensemble.classes
        predictions = pd.DataFrame(probabilities.astype(float), model_input.index, [f"p:{name}" for name in classes])
        predictions.insert(0, "confidence", predictions.max(axis=1))
        predictions.insert(0, "label", np.array(classes, dtype=object)[probabilities.argmax(axis=1)])
        return predictions


set_model(ImageClassifier())
