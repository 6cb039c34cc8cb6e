- id: places-an-unknown-parcel
  says: The tool reports a place although the carrier gave none.
  edits:
    - file: agent.py
      find: if place else
      replace: if parcel else
  breaks: [unknown-parcel]
