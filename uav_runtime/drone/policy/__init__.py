"""The actor that flies: loading it, changing it, and letting it learn."""
