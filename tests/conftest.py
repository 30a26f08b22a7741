import os

from hypothesis import HealthCheck, settings

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, suppress_health_check=HealthCheck)
settings.load_profile("seeded")
