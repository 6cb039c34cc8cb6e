- id: asks-for-the-number-and-remembers-it
  tools:
    track: [{result: Leeds}, {result: York}]
  turns:
    - input: Where is my parcel?
      require_text: parcel number
      action: []
    - input: It is p-17.
      require_text: is in Leeds
      action: [{name: track, args: {parcel: P-17}}]
    - input: And now?
      require_text: is in York

- id: unknown-parcel
  tools:
    track: {status: error}
  input: Where is P-99?
  require_text: not known
  action: [track]
