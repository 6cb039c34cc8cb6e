"""The tap is a proxy between an agent and its model, where evalkit sees and plays the model."""
