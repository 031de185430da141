"""This package writes rounds and their explanation as one HTML page that can be passed on.

The page has no script and loads nothing, and its security policy forbids both. `rounds` and `chart` work out what is
drawn, and `document` fills the template, which escapes every value.
"""
