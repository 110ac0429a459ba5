"""Read each supported data layout into a `SampleIndex`.

To add a layout, write a module with a function from `DataSource` to `SampleIndex | None`, and add that function to
`discovery.LAYOUT_READERS`.
"""
