securityContext:
  allowPrivilegeEscalation: true
