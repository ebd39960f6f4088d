"""The third stage of reading: from columns by role to each step's place, choice and outcomes."""
