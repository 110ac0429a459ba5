"""The schema and parser of a sweep file. The schemas are plain records that import no other layer."""
