"""A pytest plugin that keeps libraries from calling home. They read these when imported."""

import os

os.environ.update(
    DO_NOT_TRACK="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_DISABLE_UPDATE_CHECK="1",
    HF_UPDATE_DOWNLOAD_COUNTS="0",
    JAX_PLATFORMS="cpu",  # Looking for a TPU asks a metadata server.
    PIP_DISABLE_PIP_VERSION_CHECK="1",
)
