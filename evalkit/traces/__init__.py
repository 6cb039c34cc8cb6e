"""Reads recorded conversations into turns: lists of messages, and OpenTelemetry traces."""
