"""baselines-bnn legacy: baselines, old Gym and TensorFlow 1 for one process. Nothing else imports this package."""
