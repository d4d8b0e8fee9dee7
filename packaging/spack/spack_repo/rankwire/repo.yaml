repo:
  namespace: rankwire
  api: v2.0
