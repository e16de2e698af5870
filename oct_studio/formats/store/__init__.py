"""What OCT Studio itself keeps: exam files, journals and patient records."""
