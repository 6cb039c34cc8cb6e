"""OpenTelemetry traces: spans, read by their convention into steps, and steps into turns."""
