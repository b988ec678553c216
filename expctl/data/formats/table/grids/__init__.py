"""Tables whose cells have types, but whose columns have none: JSON and workbooks."""
