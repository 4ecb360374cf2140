"""Joins servers, store and index. One writer builds each snapshot, and every request reads one."""
