# A SQL Server for `make test-sqlserver`; see docs/targets.md. It keeps nothing.
services:
  sqlserver:
    image: ${SQLSERVER_IMAGE:?set it to the image of Microsoft SQL Server 2022 for Linux}
    environment:
      ACCEPT_EULA: ${ACCEPT_EULA:?set it to Y if you accept the licence of SQL Server}
      MSSQL_SA_PASSWORD: ${SQLSERVER_PASSWORD:?set it to eight or more upper-case and lower-case letters and digits}
      MSSQL_PID: Developer
      MSSQL_AGENT_ENABLED: "true" # Change data capture runs as a job of the Agent.
    ports: ["127.0.0.1:1433:1433"]
    healthcheck: # The Agent starts after the server, and until then CDC cannot be enabled.
      test:
        - CMD-SHELL
        - >-
          /opt/mssql-tools*/bin/sqlcmd -b -C -U sa -P "$$MSSQL_SA_PASSWORD" -Q
          "IF NOT EXISTS (SELECT 1 FROM sys.dm_exec_sessions WHERE program_name LIKE 'SQLAgent%') THROW 50000, 'no Agent yet', 1"
      interval: 2s
      retries: 60
