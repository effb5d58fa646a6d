"""Exports a model to formats that run without this package.

To add a format, write a module that renders `common.build_exported_classifiers(model)`, and list it in
`export.FORMATS`.
"""
