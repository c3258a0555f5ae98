"""Tables, statistics and figures over runs. None of it imports TensorFlow."""
