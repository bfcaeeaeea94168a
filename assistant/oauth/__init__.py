"""OAuth sign-in for MCP clients. django-oauth-toolkit is the authorization server.

What a person agrees to is a grant: a `Token` for /mcp, whose own secret nobody is given. The
toolkit's access and refresh tokens stand for it, since their family's id is its workspace's id.
"""
