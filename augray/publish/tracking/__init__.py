"""Log sweeps to MLflow. Everything logged is derived from the artifact store, and can be rebuilt from it."""
