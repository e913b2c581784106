"""Operations that try settings and change nothing: `test`, `replay` and `tune`."""
