"""`augray run` on the head of a cluster that cluster.yaml launched, with its Ray and its MLflow server.

ray submit cluster.yaml sweeps/submit.py -- TARGET [OPTIONS]
"""

import os
import sys

from augray.cli import main

if __name__ == "__main__":
    os.environ.setdefault("RAY_ADDRESS", "auto")
    os.environ.setdefault("MLFLOW_TRACKING_URI", "http://127.0.0.1:5000")
    sys.argv.insert(1, "run")
    main()
