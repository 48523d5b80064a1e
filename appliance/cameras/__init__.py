"""What the running appliance learns of each camera: its sample for the doctor, its calibration and its dust."""
