package servers

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Security is that of a cluster which takes tokens and certificates, authorizes, and has TLS ports beside its plain ones.
type Security struct {
	// Authority has signed Own, which is the broker's and names only 127.0.0.1.
	Authority, Own *Certificate
	// SecretKey signs tokens, and is in base64. AdminToken is the super user's.
	SecretKey, AdminToken string
	// ByPassword has the worker and its instances sign in as the super user with AuthenticationBasic, which only Java has.
	ByPassword bool

	BrokerTLSPort, WebTLSPort int
}

// StartSecurePulsar is StartPulsar with Security, and the process runtime.
func StartSecurePulsar(ctx context.Context, dir string) (*Pulsar, error) {
	s, err := NewSecurity(dir)
	if err != nil {
		return nil, err
	}
	return StartPulsarWith(ctx, PulsarOptions{Dir: dir, Security: s})
}

// NewSecurity writes a cluster's certificates in dir.
func NewSecurity(dir string) (*Security, error) {
	ports, err := FreePorts(2)
	if err := errors.Join(err, os.MkdirAll(dir, 0o777)); err != nil {
		return nil, err
	}
	s := &Security{SecretKey: base64.StdEncoding.EncodeToString([]byte(rand.Text() + rand.Text())), BrokerTLSPort: ports[0], WebTLSPort: ports[1]}
	s.AdminToken = s.Token("admin", 24*time.Hour)
	if s.Authority, err = NewCertificate(dir, "authority", nil, 24*time.Hour); err != nil {
		return nil, err
	}
	if s.Own, err = NewCertificate(dir, "broker", s.Authority, 24*time.Hour); err != nil {
		return nil, err
	}
	return s, nil
}

// Token returns one for a role, which has expired if life is below zero.
func (s *Security) Token(role string, life time.Duration) string {
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode([]byte(`{"alg":"HS256"}`)) + "." + encode(fmt.Appendf(nil, `{"sub":%q,"exp":%d}`, role, time.Now().Add(life).Unix()))
	key, _ := base64.StdEncoding.DecodeString(s.SecretKey)
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(signed))
	return signed + "." + encode(mac.Sum(nil))
}

// Certificate is one in PEM files, for a client or for a server on 127.0.0.1.
type Certificate struct {
	CertFile, KeyFile string

	parsed *x509.Certificate
	key    *ecdsa.PrivateKey
}

// NewCertificate writes one in dir, which has expired if life is below zero. With no issuer it is an authority.
func NewCertificate(dir, name string, issuer *Certificate, life time.Duration) (*Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	c := &Certificate{CertFile: filepath.Join(dir, name+".pem"), KeyFile: filepath.Join(dir, name+".key"), key: key, parsed: &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-48 * time.Hour), NotAfter: time.Now().Add(life),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: issuer == nil, BasicConstraintsValid: true,
	}}
	if issuer == nil {
		issuer = c
	}
	signed, err1 := x509.CreateCertificate(rand.Reader, c.parsed, issuer.parsed, key.Public(), issuer.key)
	private, err2 := x509.MarshalPKCS8PrivateKey(key)
	return c, errors.Join(err1, err2,
		os.WriteFile(c.CertFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}), 0o666),
		os.WriteFile(c.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
}
