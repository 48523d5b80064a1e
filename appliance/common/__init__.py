"""What both ends run on: settings, errors, durable files, backups, MQTT and web serving."""
