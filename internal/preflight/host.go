package preflight

// Host is a managed service. Its users cannot change settings by SQL or in files.
type Host string

// The hosts that are told apart.
const (
	OwnServer Host = ""
	RDS       Host = "Amazon RDS"
	Aurora    Host = "Amazon Aurora"
	CloudSQL  Host = "Google Cloud SQL"
)

// IsAmazon is true for RDS and Aurora.
func (h Host) IsAmazon() bool { return h == RDS || h == Aurora }

// Set says how to give a setting a value. ownServer is the way where there is no host.
func (h Host) Set(name, value, ownServer string) string {
	switch h {
	case RDS:
		return "set " + name + " to " + value + " in the instance's parameter group"
	case Aurora:
		return "set " + name + " to " + value + " in the cluster's parameter group"
	case CloudSQL:
		return "set the instance's database flag " + name + " to " + value
	default:
		return ownServer
	}
}

// Server notes what the server is.
func (f *Findings) Server(version string, host Host) {
	if host != OwnServer {
		version += " on " + string(host)
	}
	f.Note("the server is %s", version)
}
