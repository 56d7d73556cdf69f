"""Secret detection, shared by masking, the push gate and diagnose."""
