"""Pure stages that turn what a sensor hands over into signals: picking, then the gate."""
