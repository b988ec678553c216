"""Files of arrays: npz and idx."""
