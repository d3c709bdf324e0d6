"""Where each drone flew and took its pictures, and where pictures or records are missing."""
