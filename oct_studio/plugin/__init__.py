"""Plugin manifests, their discovery, and the worker process that runs them."""
