"""The stages of the gate, a file for each. `track.STAGES` puts them in order."""
