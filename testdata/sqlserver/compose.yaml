# A SQL Server for `make test-sqlserver`; see docs/testing.md. It keeps nothing.
services:
  sqlserver:
    image: ${SQLSERVER_IMAGE:?set it to the image of Microsoft SQL Server 2022 for Linux}
    environment:
      ACCEPT_EULA: ${ACCEPT_EULA:?set it to Y if you accept the licence of SQL Server}
      MSSQL_SA_PASSWORD: ${SQLSERVER_PASSWORD:?set it to eight or more upper-case and lower-case letters and digits}
      MSSQL_PID: Developer
      MSSQL_AGENT_ENABLED: "true" # Change data capture runs as a job of the Agent.
    ports: ["127.0.0.1:1433:1433"]
    healthcheck:
      test: ["CMD-SHELL", "/opt/mssql-tools*/bin/sqlcmd -C -U sa -P \"$$MSSQL_SA_PASSWORD\" -Q 'SELECT 1'"]
      interval: 2s
      retries: 60
