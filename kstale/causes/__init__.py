"""Why an object is stuck: the tracer, and a rule for each kind of cause."""
