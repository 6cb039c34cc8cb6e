"""The tap: a proxy between an agent and its model, through which evalkit sees and plays
the model.
"""
