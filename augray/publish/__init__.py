"""What a sweep leaves for people: tables, the report and MLflow."""
