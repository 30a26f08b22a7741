import os
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, settings

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("EDGERNN_CACHE", str(Path(tempfile.gettempdir(), "edgernn-test-cache")))

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, suppress_health_check=HealthCheck)
settings.load_profile("seeded")
