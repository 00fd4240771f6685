"""From a robust estimate to an efficient one."""
