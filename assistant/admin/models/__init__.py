"""The pages on which admins connect and test models."""
