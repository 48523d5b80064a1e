"""MQTT, image upload and bundle updates."""
